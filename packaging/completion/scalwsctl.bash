# shellcheck shell=bash
# `scalwsctl complete` prints a kind (words, files or directories), then WORD:DESCRIPTION lines.
_scalwsctl() {
	local line=${COMP_LINE:0:COMP_POINT} typed reply
	# COMP_WORDS would split an address at its colon.
	read -ra typed <<<"$line"
	[[ $line == *[[:space:]] ]] && typed+=('')
	mapfile -t reply < <("$1" complete -- "${typed[@]:1}" 2>/dev/null)
	COMPREPLY=()
	case ${reply[0]-} in
	files) compopt -o default ;;
	directories) compopt -o dirnames ;;
	words)
		reply=("${reply[@]:1}")
		COMPREPLY=("${reply[@]%%:*}")
		;;
	esac
}
complete -F _scalwsctl scalwsctl
