"""The part of the HDF5 source that needs h5py."""
