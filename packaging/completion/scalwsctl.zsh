#compdef scalwsctl
# `scalwsctl complete` prints a kind (words, files or directories), then WORD:DESCRIPTION lines.
local -a answer
answer=("${(@f)$(${(Q)words[1]} complete -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
case $answer[1] in
files) compset -P '--*='; _files ;;
directories) compset -P '--*='; _files -/ ;;
words) shift answer; _describe scalwsctl answer ;;
*) return 1 ;;
esac
