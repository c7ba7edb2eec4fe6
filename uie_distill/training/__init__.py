"""One training loop for the student and the teacher."""
