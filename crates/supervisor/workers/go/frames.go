//go:build go1.21 && adapter

// The adapter's frames: two lengths, a JSON head and a raw body.

package main

import (
	"encoding/binary"
	"encoding/json"
	"io"
)

type shimCall struct {
	ID               string            `json:"id"`
	Method           string            `json:"method"`
	Path             string            `json:"path"`
	Query            string            `json:"query"`
	Headers          [][2]string       `json:"headers"`
	Params           map[string]string `json:"params"`
	TimeoutMs        int64             `json:"timeout_ms"`
	MaxResponseBytes int               `json:"max_response_bytes"`
	Revision         string            `json:"revision"`
}

type shimAnswer struct {
	Status  int          `json:"status,omitempty"`
	Headers [][2]string  `json:"headers,omitempty"`
	Error   *shimFailure `json:"error,omitempty"`
	Logs    string       `json:"logs,omitempty"`
	Cold    bool         `json:"cold,omitempty"`
	Pod     string       `json:"pod,omitempty"`
	Stale   bool         `json:"stale,omitempty"`
	body    []byte
}

// shimReadFrame decodes the next frame's head into head, and returns its body.
func shimReadFrame(source io.Reader, head any) ([]byte, error) {
	var lengths [8]byte
	if _, err := io.ReadFull(source, lengths[:]); err != nil {
		return nil, err
	}
	headSize := binary.BigEndian.Uint32(lengths[:4])
	data := make([]byte, int(headSize)+int(binary.BigEndian.Uint32(lengths[4:])))
	if _, err := io.ReadFull(source, data); err != nil {
		return nil, err
	}
	return data[headSize:], json.Unmarshal(data[:headSize], head)
}

func shimWriteFrame(sink io.Writer, head any, body []byte) error {
	encoded, err := json.Marshal(head)
	if err != nil {
		return err
	}
	frame := make([]byte, 8, 8+len(encoded)+len(body))
	binary.BigEndian.PutUint32(frame[:4], uint32(len(encoded)))
	binary.BigEndian.PutUint32(frame[4:], uint32(len(body)))
	_, err = sink.Write(append(append(frame, encoded...), body...))
	return err
}
