"""What is stored on this machine: a database, and a folder for each job and each group."""
