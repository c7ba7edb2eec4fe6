"""One module for each kind of teacher. `teacher/registry.py` lists them."""
