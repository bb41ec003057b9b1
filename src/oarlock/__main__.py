import gc


def main() -> None:
    gc.set_threshold(50_000)  # Most commands end before they have made enough garbage to be worth collecting.
    from oarlock.cli import main as command_line  # noqa: PLC0415 (the threshold must be set first)

    command_line.main()


if __name__ == "__main__":
    main()
