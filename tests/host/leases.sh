#!/bin/bash
# SPDX-License-Identifier: MIT
# Standing leases, sharing beside them, limits, and what an operator can do.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/pool/lib.sh"

export TNR_SIM_GPUS=0,1,4,5 JOB_PROGRAM=tenant
ALICE='\{client="alice"'

# lease NAME MINOR...
lease() {
	local minor gpus=()

	for minor in "${@:2}"; do
		gpus+=("$(uuid 1 "$minor")")
	done
	as alice lease create "$1" --gpu "${gpus[*]}" --out "$1.key"
}

# tenant JOB KEY
tenant() {
	start_job "$1" as "$2" run --
}

holders() {
	gives "$1" '*[g["holder"]["lease"] if g["holder"] else g["shared"] for g in it["hosts"][0]["gpus"]]' as bob pool
}

grants() {
	check "a key that is not marked gets no standing lease" complains 1 'delegate = yes' \
		as bob lease create no --gpu 0 --out no.key
	check "one that is marked does" lease two 1 5
	check "the pool shows it" holders '0 two 0 two'
	check "with each GPU's facts" gives "up 2 $(uuid 1 4) Simulated GPU True" \
		'(h := it["hosts"][0])["state"], *[h["gpus"][2][k] for k in ("index", "uuid", "name")], h["gpus"][2]["memory_bytes"] > 2**30' \
		as bob pool
	check "and so does the list" gives "two $(uuid 1 1) $(uuid 1 5)" \
		'it["leases"][0]["name"], *it["leases"][0]["gpus"]' as alice lease list
	cp two.key first.key
	check "a repeat succeeds" lease two 5 1
	check "with the same key" cmp two.key first.key
	check "but not with other GPUs" complains 1 'has other GPUs' lease two 0
	check "no GPU is leased twice" complains 1 "leased to client 'alice', as two" lease other 0 1
	check "an unknown GPU is named" complains 1 "has no $(uuid 1 9)" lease other 9
	check "a lease's key makes no lease" complains 1 'delegate = yes' \
		as two.key lease create no --gpu 0 --out no.key
	tenant pod two.key
	check "it opens only its GPUs, numbered from 0" says pod '^sees 0101@0 0105@1$'
	check "which it can use" does pod use 1 1
	check "/proc agrees" prints 'Minor:\s+1$' as two.key run cat /proc/driver/nvidia/gpus/0000:43:00.0/information
}

shares() {
	tenant sharer bob
	check "a key without a lease sees the rest" says sharer '^sees 0100@0 0104@4$'
	does sharer use 0 1
	check "what it uses is shared" holders '1 two 0 two'
	check "and cannot be leased" complains 1 'in use by a process without a lease' lease other 0
	check "what it only sees can be" lease late 4
	check "and is then shut to it" cannot sharer use 1 1
	check "status lists a key's processes" gives "${JOB_PID[sharer]} tenant" \
		'*[p[k] for p in it["processes"] for k in ("pid", "name")]' as bob status
	check "and a lease's only its own" gives "${JOB_PID[pod]}" '*[p["pid"] for p in it["processes"]]' as two.key status
}

outlives_gpud() {
	operate 1 cordon 'new "fans"; soon' && stop_host 1 KILL && start_host 1
	check "leases and uses outlive gpud" holders '1 two late two'
	check "and so do their processes" does pod use 0 1
	check "and a cordon" gives 'cordoned new ?fans?? soon' '(h := it["hosts"][0])["state"], h["reason"]' as bob pool
	check "which still repeats a lease" lease late 4
	as alice lease end late
	check "but gives no new one" complains 1 'cordoned' lease late 4
	check "nor a GPU to share" cannot sharer use 1 1
	operate 1 uncordon
	check "until it is lifted" does sharer use 1 1
}

ends() {
	local session

	check "the operator sees every session" gives 'alice two bob None' \
		'*[s[k] for s in sorted(it["sessions"], key=lambda s: s["client"]) for k in ("client", "lease")]' operate 1
	session=$(operate 1 | sed -n 's/^  session \([0-9]*\): .*: bob for.*/\1/p')
	check "and ends one" operate 1 end "$session"
	check "whose client is told" says sharer 'the operator has ended this session'
	check "but not twice" complains 1 'neither' operate 1 end "$session"
	check "a lease ends" as alice lease end two
	check "with its processes" says pod 'the lease has ended'
	check "and its key" complains 125 'wrong key' as two.key run true
	check "also if there is none" as alice lease end two
	lease three 0 && check "the operator can end one too" operate 1 end alice/three
	lease four 0 && reload 1
	check "and so does taking the mark away" soon holders '0 0 0 0'
	check "no file is left" same '' "$(ls state)"
}

documents_metrics() {
	local name names

	names=$(scrape 1 | sed -n 's/^# TYPE tnr_gpud_\([a-z_]*\).*/\1/p')
	for name in ${names:-none}; do
		grep -q "\`$name\`" "$TEST_TOP/docs/configuration.md" || { note "$name is not" && return 1; }
	done
}

limits() {
	reload 1 'delegate = yes' 'max-gpus = 2' 'max-gpu-memory = 64M'
	check "max-gpus limits leases" complains 1 'max-gpus = 2' lease many 0 1 4
	lease one 5 && tenant small alice && tenant leased one.key && does small use 0 10
	check "and counts shared GPUs too" cannot small use 1 1
	does leased use 0 4 && does small managed 20 && does leased sizes
	check "the limit shows as the GPU's memory" says leased '^total 64, free 30$'
	check "managed memory counts against it" cannot small managed 32
	check "and keeps others out" cannot leased use 0 32
	check "the metrics give a key's GPUs" metric 1 "gpus$ALICE\\} 2"
	check "its memory" metric 1 "gpu_memory_bytes$ALICE\\} $((34 << 20))"
	check "its refusals" metric 1 "refusals_total$ALICE,kind=\"memory\"\\} 2"
	check "and its GPU seconds" soon metric 1 "gpu_seconds_total$ALICE\\} [1-9][0-9]*"
	check "each metric is documented" documents_metrics
	does small unmap && does small sizes
	check "managed memory is given back" says small '^total 64, free 50$'
	kill_job small
	check "so is all, at the end" soon metric 1 "gpu_memory_bytes$ALICE\\} $((4 << 20))"
}

configure 1 'delegate = yes'
start_host 1
SERVERS=${HOST[1]}
grants
shares
outlives_gpud
ends
limits
for job in "${!JOB_PID[@]}"; do
	kill_job "$job" 2>/dev/null
done
stop_host 1
check "a host that is down is listed so" gives 'down True' \
	'(h := it["hosts"][0])["state"], "cannot connect" in h["reason"]' as bob pool
echo 'keys = 00' >>"state/${HOST[1]}.leases"
check "a damaged store stops gpud" complains 1 'cannot take up the leases' \
	"$TNR_BIN/tnr-gpud-sim" --config 1.conf --listen "${HOST[1]}"
