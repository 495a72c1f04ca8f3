<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\StreamInterface;

/** Makes the response out of what a function or a script returned, wrote and echoed. */
final class Reply
{
    /** A longer body, or one of unknown length, is read and sent in parts. */
    private const MAX_WHOLE = 8 << 20;
    private const PART = 65536;

    /** The body is the first there is of: the response's, the returned value, the echoed text. */
    public static function send(mixed $result, ?object $given): void
    {
        $body = '';
        $described = is_array($result) || $result instanceof \stdClass ? LambdaResult::read($result) : null;
        if ($described) {
            [$status, $headers, $body] = $described;
            self::setHead($status, $headers);
            $result = null;
        } elseif ($result instanceof ResponseInterface) {
            self::setHead($result->getStatusCode(), $result->getHeaders());
            [$body, $result] = [self::read($result->getBody()), null];
        } elseif ($given instanceof ResponseInterface) {
            $body = self::read($given->getBody());
        }
        if ($body === '' && $result === null) {
            return;
        }

        if ($body === '') {
            $body = $result instanceof \Generator ? $result : self::text($result);
        }
        Output::log(Output::take());
        if (is_string($body)) {
            if (!headers_sent()) {
                header('x-console-done: 1');
            }
            Output::replace($body);
            return;
        }
        foreach ($body as $part) {
            echo is_string($part) || $part instanceof \Stringable ? $part : throw new \TypeError(
                'a generator must yield strings, and this one gave ' . get_debug_type($part)
            );
            flush();
        }
    }

    private static function text(mixed $result): string
    {
        if (is_string($result) || $result instanceof \Stringable) {
            return "$result";
        }
        $json = Json::encode($result);
        if (!headers_sent() && !preg_grep('/\Acontent-type:/i', headers_list())) {
            header('Content-Type: application/json');
        }
        return $json;
    }

    private static function read(StreamInterface $body): string|\Generator
    {
        $size = $body->getSize();
        if ($body->isSeekable() && $size !== null && $size <= self::MAX_WHOLE) {
            return $size === 0 ? '' : "$body";
        }
        return (static function () use ($body): \Generator {
            if ($body->isSeekable()) {
                $body->rewind();
            }
            while (!$body->eof()) {
                yield $body->read(self::PART);
            }
        })();
    }

    /** @param array<string, list<string>> $headers */
    private static function setHead(int $status, array $headers): void
    {
        if ($status < 200 || $status > 599) {
            throw new \ValueError("the status $status is not 200 to 599");
        }
        if (headers_sent()) {
            throw new \LogicException('a response was returned after the output had been flushed');
        }
        // PHP would add its own to a text type that names none.
        $charset = ini_set('default_charset', '');
        foreach ($headers as $name => $values) {
            $replaces = strcasecmp("$name", 'set-cookie') !== 0;
            foreach ($values as $value) {
                if (strpbrk("$name$value", "\r\n\0") !== false) {
                    throw new \ValueError("the response's header $name has a line break or a NUL");
                }
                header("$name: $value", $replaces);
                $replaces = false;
            }
        }
        ini_set('default_charset', $charset);
        // Last, since PHP changes the status for some headers.
        header("HTTP/1.1 $status");
    }
}
