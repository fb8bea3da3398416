from cueline.daemon.cli.main import main

if __name__ == "__main__":
    main(prog_name="cueline")
