//go:build go1.21 && !adapter

// The local worker: serves one function over the socket on descriptor 3.

package main

import (
	"bufio"
	"os"
	"syscall"
)

const shimSocketDescriptor = 3

var (
	shimSocket *os.File
	shimInput  *bufio.Reader
)

func shimStart() shimConfig {
	syscall.CloseOnExec(shimSocketDescriptor)
	shimSocket = os.NewFile(shimSocketDescriptor, "socket")
	shimInput = bufio.NewReader(shimSocket)
	shimMust(shimWriteFrame(shimSocket, map[string]bool{"ready": true}, nil))
	var first struct {
		Load shimConfig `json:"load"`
		Root string     `json:"root"`
	}
	if _, err := shimReadFrame(shimInput, &first); err != nil {
		os.Exit(0)
	}
	shimMust(os.Chdir(first.Root))
	return first.Load
}

func main() {
	for {
		var call shimCall
		body, err := shimReadFrame(shimInput, &call)
		if err != nil {
			return
		}
		answer := shimServe(call, body)
		if shimWriteFrame(shimSocket, answer, answer.body) != nil {
			return
		}
	}
}
