<?php

declare(strict_types=1);

namespace FissionConsole;

/** A frame of the adapters' protocol: two lengths, a JSON head and a raw body. */
final class Frame
{
    /** @param array<string, mixed> $head */
    public function __construct(public array $head, public string $body = '')
    {
    }

    /** The frame that `$bytes` holds, or null if they are not all there. */
    public static function unpack(string $bytes): ?self
    {
        if (strlen($bytes) < 8 || strlen($bytes) < self::size($bytes)) {
            return null;
        }
        $headSize = unpack('N', $bytes)[1];
        $head = json_decode(substr($bytes, 8, $headSize), true, flags: JSON_THROW_ON_ERROR);
        return new self($head, substr($bytes, 8 + $headSize));
    }

    /**
     * The next frame, or null when the stream has ended.
     *
     * @param resource $stream
     */
    public static function read($stream): ?self
    {
        $bytes = '';
        while (($missing = (strlen($bytes) < 8 ? 8 : self::size($bytes)) - strlen($bytes)) > 0) {
            $chunk = (string) fread($stream, min($missing, 1 << 20));
            if ($chunk === '' && feof($stream)) {
                return null;
            }
            $bytes .= $chunk;
        }
        return self::unpack($bytes);
    }

    public function pack(): string
    {
        $head = Json::encode($this->head);
        return pack('NN', strlen($head), strlen($this->body)) . $head . $this->body;
    }

    private static function size(string $bytes): int
    {
        return 8 + array_sum(unpack('N2', $bytes));
    }
}
