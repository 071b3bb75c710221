# The peers and the fuzzers of the `tf-entropy` command. lite.mk includes this file.

FILE_FUZZERS := fuzz-files-archive fuzz-files-safetensors
.PHONY: file-peers $(FILE_FUZZERS)

# ZipNN needs PyTorch, so it has an environment of its own.
file-peers:
	$(MAKE) --no-print-directory VENV=.venv-zipnn .venv-zipnn/.has-zipnn
	$(call need,zstd,zstd)

bench: $(call for_bench,files,file-peers)

fuzz: $(FILE_FUZZERS)

$(FILE_FUZZERS): fuzz-files-%: lite-python $(VENV)/.has-fuzz
	$(BIN)/python lite/tests/archives/fuzz_files.py $* build/fuzz/files-$* \
	  -max_total_time=$(FUZZ_SECONDS) -timeout=60 -print_final_stats=1 \
	  -artifact_prefix=build/fuzz/files-$*-
