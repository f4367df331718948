"""A head fitted to a frozen backbone's features: seconds of arithmetic, and no Keras."""
