test:
	@sh test.sh
