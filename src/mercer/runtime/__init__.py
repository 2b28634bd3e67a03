"""What the machine offers: compiled code, vector registers, threads and memory."""
