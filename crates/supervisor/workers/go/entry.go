//go:build go1.21

package main

const shimSymbol = "Handler"

// The server puts the entrypoint's name in place of this one. The directive makes the compiler
// report a missing function as "entrypoint:1: undefined: Handler".
func shimEntry() any {
//line entrypoint:1
	return Handler
}
