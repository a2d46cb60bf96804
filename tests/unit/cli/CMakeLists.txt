cuvet_concurrent_test(cli cuvet_cli)
