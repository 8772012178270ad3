"""`crawl`: command.py has its options, steps.py its work, and tree.py what it prints."""
