"""`crawl`: command.py has its options, steps.py its work, tree.py what it prints, and job.py what it writes."""
