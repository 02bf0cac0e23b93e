"""From a file or a data frame to a trained model: reading, encoding, training and scoring."""
