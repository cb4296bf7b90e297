// Package clusterpb holds the messages and services that nodes use among themselves.
package clusterpb
