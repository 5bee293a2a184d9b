"""Examples serialized by TensorFlow, from lists of ints, floats or bytes. None is a feature of no kind."""

import tensorflow as tf

_KINDS = {int: "int64_list", float: "float_list", bytes: "bytes_list"}


def _feature(values):
    return {} if values is None else {_KINDS[type(values[0]) if values else int]: {"value": values}}


def _features(features):
    return {"feature": {name: tf.train.Feature(**_feature(values)) for name, values in features.items()}}


def example(**features):
    return tf.train.Example(features=_features(features)).SerializeToString(deterministic=True)


def sequence_example(context, lists):
    frames = {name: tf.train.FeatureList(feature=map(_feature, rows)) for name, rows in lists.items()}
    message = tf.train.SequenceExample(context=_features(context), feature_lists={"feature_list": frames})
    return message.SerializeToString(deterministic=True)
