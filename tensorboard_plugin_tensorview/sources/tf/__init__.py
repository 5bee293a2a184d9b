"""What event files, TFRecord files and debug dumps share: record framing and the TensorProto."""
