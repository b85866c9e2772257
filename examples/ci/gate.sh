#!/bin/sh
# A gate that needs only curl: gate.sh SPEC.json KERNEL.c. It prints the result, and exits with 0 only if it passed.
# A retry carries the same key, so it waits for the first call's job instead of starting another.
set -eu
key=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
exec curl --silent --show-error --fail-with-body --retry 5 --retry-connrefused \
  -H "Authorization: Bearer ${KVERIFY_TOKEN:-}" -H "Idempotency-Key: $key" \
  -F "spec=@$1" -F "source=@$2" "$KVERIFY_SERVER/verify?gate=true"
