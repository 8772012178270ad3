"""What the live views are made of. Each part changes in place, so that no click or scroll position is lost."""
