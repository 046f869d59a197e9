"""Each module reads one family's checkpoints. `OPTIONS` lists its flags."""
