//go:build !linux

package main

import "errors"

var errNeedsLinux = errors.New("this row needs Linux")

func anonymousMemory(int) (int64, error) { return 0, errNeedsLinux }

func freeze(int) error { return errNeedsLinux }

func evict(string) error { return errNeedsLinux }
