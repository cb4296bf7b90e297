// Package amqpwire turns AMQP 0-9-1 frames, methods, properties and field tables into bytes
// and back. Where RabbitMQ and the specification disagree, it follows RabbitMQ.
//
// It keeps no protocol state and imports nothing else of Warren. Encoders append to the
// caller's buffer and cannot fail; decoders report malformed input as an [*Error].
package amqpwire

//go:generate go run ./internal/methodgen
