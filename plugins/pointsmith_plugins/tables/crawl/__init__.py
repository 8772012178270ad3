"""`crawl`: command.py has its options, steps.py its work, sampling.py its reading, and tree.py what it prints."""
