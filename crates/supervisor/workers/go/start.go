//go:build go1.21

// Package main here is compiled into the user's own, so every top-level name starts with "shim",
// which the server makes unique. Variables are initialised in the order of their files' names, and
// ours sort first: shimStart runs before the function's own variables are set.
//
// The user's package may declare its own delete, close, copy, new, clear, min or max, so these
// files use none of those built-in functions.
package main

import (
	"encoding/json"
	"io"
	"os"
	"os/signal"
	"syscall"
)

const (
	shimListenerDescriptor = 3
	shimControlDescriptor  = 4
)

var shimControl = os.NewFile(shimControlDescriptor, "control")

var shimSettings = shimStart()

type shimConfig struct {
	HandlerStyle string `json:"handler_style"`
	TimeoutMs    int64  `json:"timeout_ms"`
}

// shimStart has no variables to set and no folder to enter: the process was started with both.
func shimStart() shimConfig {
	syscall.CloseOnExec(shimListenerDescriptor)
	syscall.CloseOnExec(shimControlDescriptor)
	// Go's runtime stops ignoring it. It is caught here, since children would inherit its being ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	os.Unsetenv("CONSOLE_LIBRARIES")
	os.Unsetenv("CONSOLE_IMAGE")
	var load struct {
		Config shimConfig `json:"config"`
	}
	err := json.NewDecoder(shimControl).Decode(&load)
	if err == io.EOF {
		os.Exit(0)
	}
	shimMust(err)
	return load.Config
}

func shimIsApp() bool { return shimSettings.HandlerStyle == "app" }

func shimMust(err error) {
	if err != nil {
		panic(err)
	}
}
