<?php

declare(strict_types=1);

namespace FissionConsole;

/** Writes the worker protocol's events. What is only printed needs none, since one call runs at a time. */
final class Events
{
    /** With its head, an event fits in one write to a pipe. */
    private const MAX_TEXT = 4000;

    public static function send(string $kind, string $text = ''): void
    {
        $text = substr($text, 0, self::MAX_TEXT);
        $head = sprintf("\0%s %s %s %d\n", get_cfg_var('console.mark'), $kind, getenv('CONSOLE_CALL'), strlen($text));
        file_put_contents('php://stderr', $head . $text);
    }

    public static function sendInParts(string $kind, string $text): void
    {
        for ($start = 0; $start < strlen($text); $start += self::MAX_TEXT) {
            self::send($kind, substr($text, $start, self::MAX_TEXT));
        }
    }

    public static function fail(Failure $failure): void
    {
        self::sendInParts('trace', $failure->trace);
        self::send('error', $failure->message);
    }
}
