<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\StreamInterface;

/** A PSR-7 body, held in memory. */
final class Stream implements StreamInterface
{
    private int $position = 0;

    public function __construct(private string $bytes = '')
    {
    }

    public function __toString(): string
    {
        return $this->bytes;
    }

    public function close(): void
    {
        $this->bytes = '';
        $this->position = 0;
    }

    public function detach(): mixed
    {
        $this->close();
        return null;
    }

    public function getSize(): int
    {
        return strlen($this->bytes);
    }

    public function tell(): int
    {
        return $this->position;
    }

    public function eof(): bool
    {
        return $this->position >= strlen($this->bytes);
    }

    public function isSeekable(): bool
    {
        return true;
    }

    public function seek(mixed $offset, mixed $whence = SEEK_SET): void
    {
        $start = [SEEK_SET => 0, SEEK_CUR => $this->position, SEEK_END => strlen($this->bytes)][$whence];
        $this->position = max(0, min($start + $offset, strlen($this->bytes)));
    }

    public function rewind(): void
    {
        $this->position = 0;
    }

    public function isWritable(): bool
    {
        return true;
    }

    public function write(mixed $string): int
    {
        $string = (string) $string;
        if ($this->eof()) {
            $this->bytes .= $string;
        } else {
            $this->bytes = substr_replace($this->bytes, $string, $this->position, strlen($string));
        }
        $this->position += strlen($string);
        return strlen($string);
    }

    public function isReadable(): bool
    {
        return true;
    }

    public function read(mixed $length): string
    {
        $part = substr($this->bytes, $this->position, $length);
        $this->position += strlen($part);
        return $part;
    }

    public function getContents(): string
    {
        return $this->read(strlen($this->bytes));
    }

    public function getMetadata(mixed $key = null): mixed
    {
        return $key === null ? [] : null;
    }
}
