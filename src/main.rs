fn main() -> std::process::ExitCode {
    brood::main()
}
