// Draws an avatar as a PNG: the same ?name= always gives the same picture.
package main

import (
	"crypto/sha256"
	"image"
	"image/color"
	"image/png"
	"log"
	"net/http"
)

const cells, cellSize = 5, 24

// Handler is an ordinary net/http handler.
func Handler(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Query().Get("name")
	if name == "" {
		http.Error(w, "add ?name=someone to the address", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "image/png")
	w.Header().Set("Cache-Control", "max-age=86400")
	if err := png.Encode(w, draw(sha256.Sum256([]byte(name)))); err != nil {
		log.Print(err)
	}
}

func draw(hash [sha256.Size]byte) image.Image {
	const size = cells * cellSize
	ink := color.RGBA{R: hash[29] / 2, G: hash[30] / 2, B: hash[31], A: 255}
	picture := image.NewPaletted(image.Rect(0, 0, size, size), color.Palette{color.White, ink})
	for y := 0; y < size; y++ {
		for x := 0; x <= size/2; x++ {
			shade := hash[y/cellSize*cells+x/cellSize] % 2
			picture.SetColorIndex(x, y, shade)
			picture.SetColorIndex(size-1-x, y, shade)
		}
	}
	return picture
}
