//go:build go1.21

// The worker's events. The function's own output goes to the same pipe as plain bytes, because Go
// cannot tell which goroutine printed.

package main

import (
	"fmt"
	"os"
	"syscall"
	"unicode/utf8"
)

const (
	shimNoCall = "-"
	// With its head, an event stays within the 4,096 bytes that a pipe never splits.
	shimMaxEventText = 4000
)

var shimMark = func() string {
	defer os.Unsetenv("CONSOLE_MARK")
	return os.Getenv("CONSOLE_MARK")
}()

// A descriptor of its own, since the function may close or redirect its output.
var shimEvents = func() *os.File {
	descriptor, err := syscall.Dup(syscall.Stdout)
	shimMust(err)
	syscall.CloseOnExec(descriptor)
	return os.NewFile(uintptr(descriptor), "events")
}()

// shimSend sends as much of the text as one event holds, and returns the rest.
func shimSend(kind, call, text string) (rest string) {
	size := len(text)
	if size > shimMaxEventText {
		size = shimMaxEventText
		for size > shimMaxEventText-utf8.UTFMax && !utf8.RuneStart(text[size]) {
			size--
		}
	}
	fmt.Fprintf(shimEvents, "\x00%s %s %s %d\n%s", shimMark, kind, call, size, text[:size])
	return text[size:]
}

func shimSendFailure(call string, failure *shimFailure) {
	for trace := failure.trace; trace != ""; {
		trace = shimSend("trace", call, trace)
	}
	shimSend("error", call, failure.message)
}
