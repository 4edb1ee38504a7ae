"""Training by descent on a loss, which learns the metric too: SoftLVQ and GLVQ."""
