#!/usr/bin/env bash
# Checks that each library in a folder exports the functions of the header, and nothing else.
set -euo pipefail
declared=$(sed -n 's/^TE_API .*\(te_[a-z_]*\)(.*/\1/p' lite/include/tf_entropy.h | sort)
exported() { nm --extern-only --defined-only "$@" | awk 'NF == 3 { print $3 }' | sort; }

diff <(echo "$declared") <(exported --dynamic "$1/libtf_entropy.so")
diff <(echo "$declared") <(exported "$1/libtf_entropy.a")
echo "both libraries export the header's $(wc -l <<<"$declared") functions alone"
