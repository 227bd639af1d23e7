package capture

// Config holds the settings that apply to every source of packets.
type Config struct {
	Keylog         string `key:"keylog" unit:"path" help:"NSS key log that decrypts TLS"`
	MaxConnections int    `key:"max-connections" help:"Most TCP connections to track"`
	MaxBuffered    int    `key:"max-buffered" unit:"bytes" help:"Most bytes that all buffers hold together"`
}

// DefaultConfig returns the documented limits.
func DefaultConfig() Config {
	return Config{MaxConnections: 100_000, MaxBuffered: 256 << 20}
}
