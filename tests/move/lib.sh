# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Drives tests/move/job.c, from a test that has gone to $TEST_TMP.

declare -A JOB_PID JOB_IN JOB_OUT
export TNR_TEST_CASE_TIMEOUT=1000

# hears JOB WORD: its next line starts so.
hears() {
	local word rest

	read -r -t 60 -u "${JOB_OUT[$1]}" word rest
	[[ $word != ok || -z $rest ]] || JOB_PID[$1]=$rest
	same "$2" "$word" || { note "$rest $(<"$1.log")" && false; }
}

# start_job JOB [COMMAND...]: starts it behind COMMAND, and logs to JOB.log.
start_job() {
	local in out

	mkfifo "$1.in" "$1.out"
	"${@:2}" "$TNR_BIN/tests/${JOB_PROGRAM:-job}" <"$1.in" >"$1.out" 2>"$1.log" &
	exec {in}>"$1.in" {out}<"$1.out"
	JOB_IN[$1]=$in JOB_OUT[$1]=$out
	hears "$1" ok
}

# tell JOB ORDER...
tell() {
	(echo "${*:2}" >&"${JOB_IN[$1]}")
}

# does JOB ORDER...
does() {
	tell "$@" && hears "$1" ok
}

# cannot JOB ORDER...
cannot() {
	tell "$@" && hears "$1" no
}

# kill_job JOB [SIGNAL]
kill_job() {
	kill "-${2:-KILL}" "${JOB_PID[$1]}"
}

# says JOB REGEX: its log has, or soon has, such a line.
says() {
	wait_until 20 grep -qE -- "$2" "$1.log"
}
