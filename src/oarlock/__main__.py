import gc


def main() -> None:
    gc.set_threshold(50_000)  # Before any import. Most commands end before they have made garbage worth a look.
    from oarlock.cli import main as command_line  # noqa: PLC0415 (the threshold must be set first)

    command_line.main()


if __name__ == "__main__":
    main()
