"""What steps can ask of train. Each statistic is written once: measure a partition, merge in order."""
