<?php

declare(strict_types=1);

namespace FissionConsole;

/** JSON, as we write it. */
final class Json
{
    public static function encode(mixed $value): string
    {
        $flags = JSON_UNESCAPED_SLASHES | JSON_UNESCAPED_UNICODE | JSON_INVALID_UTF8_SUBSTITUTE;
        return json_encode($value, $flags | JSON_THROW_ON_ERROR);
    }
}
