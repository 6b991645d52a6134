"""`python -m mmsbjax`."""

from mmsbjax.cli import main

if __name__ == "__main__":
    main()
