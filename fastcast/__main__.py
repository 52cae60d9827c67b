"""python -m fastcast"""

from fastcast.cli import main

if __name__ == "__main__":
    main()
