"""What several built-in plugins share. Unstable: any release may change it."""
