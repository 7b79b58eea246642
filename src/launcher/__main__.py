"""python -m launcher. submitit pickles this module's globals, so it holds nothing else."""

import sys


def main() -> None:
    from launcher.entry.cli import run_command_line

    sys.exit(run_command_line(sys.argv[1:]))


if __name__ == "__main__":
    main()
