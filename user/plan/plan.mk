# It has the programs' headers in it, whose warnings are those of their own compiler.
%/user/plan/decision.o %/user/plan/decision.c.tidy: private USER_FLAGS += -isystem bpf -Wno-pass-failed
