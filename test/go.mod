module mcptap/test

go 1.26.0

toolchain go1.27.3

require (
	github.com/go-json-experiment/json v1.27.2
	mcptap v0.0.0
)

require (
	github.com/aymanbagabas/go-udiff v0.4.2 // indirect
	github.com/rivo/uniseg v0.4.7 // indirect
	golang.org/x/text v0.44.0 // indirect
)

replace mcptap => ../
