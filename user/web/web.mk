# The assembler includes these, unseen by the compiler's list of dependencies.
$(BUILD)/objects/user/web/server.o: $(wildcard user/web/page/*.* user/web/page/uplot/*.min.*)
