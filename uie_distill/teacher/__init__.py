"""Teachers: their protocol, its implementations in `kinds`, and the path from their answers to training examples."""
