<?php

declare(strict_types=1);

namespace FissionConsole;

/** Reads a request's form or JSON, and refuses one that cannot be read whole. */
final class Input
{
    /** What PHP warns of as it drops a part of a request, before any code runs. */
    private const CUTS = '/(Input variables? (nesting level )?exceeded \d+|Maximum number of allowable file uploads'
        . '|Multipart body parts limit exceeded \d+|POST Content-Length of|POST data can\'t be buffered)[^.]*/';

    public static function refuseIfCut(string $warning): void
    {
        if (preg_match(self::CUTS, $warning, $cause)) {
            self::refuse(413, "the request is too large for PHP: $cause[0]");
        }
    }

    /**
     * Puts the body into `$_POST` where PHP does not: JSON, a form under another method or in another charset.
     *
     * @return array<mixed>|null the same, if the body is a form or JSON
     */
    public static function parse(string $contentType): ?array
    {
        $type = strtolower($contentType);
        $isPost = $_SERVER['REQUEST_METHOD'] === 'POST';
        $isForm = str_starts_with($type, 'application/x-www-form-urlencoded');
        $charset = preg_match('/;\s*charset="?([\w.:-]+)/', $type, $found) ? $found[1] : 'utf-8';
        if (str_starts_with($type, 'multipart/form-data')) {
            $parsed = $isPost ? self::toUtf8($_POST, $charset) : null;
        } elseif ($isForm || str_contains($type, 'json')) {
            $body = file_get_contents('php://input');
            // `curl -d` labels JSON as a form.
            $parsed = json_decode(Bom::strip(self::toUtf8($body, $charset)), true);
            if (!is_array($parsed)) {
                $parsed = $isForm ? self::toUtf8($isPost ? $_POST : self::parseForm($body), $charset) : null;
            }
        } else {
            return null;
        }
        if ($parsed !== null) {
            $_POST = $parsed;
            $_REQUEST = $_POST + $_GET;
        }
        return $parsed;
    }

    /** @return array<mixed> */
    private static function parseForm(string $body): array
    {
        error_clear_last();
        parse_str($body, $form);
        self::refuseIfCut(error_get_last()['message'] ?? '');
        return $form;
    }

    /** Converts a text, or a form's names and values. */
    private static function toUtf8(mixed $value, string $charset): mixed
    {
        if (in_array($charset, ['utf-8', 'utf8', 'us-ascii'], true) || is_int($value)) {
            return $value;
        }
        if (is_array($value)) {
            $convert = fn (mixed $part): mixed => self::toUtf8($part, $charset);
            return array_combine(array_map($convert, array_keys($value)), array_map($convert, $value));
        }
        $text = function_exists('iconv') ? @iconv($charset, 'UTF-8', $value) : false;
        if ($text === false) {
            self::refuse(415, "the request's body cannot be read in the charset $charset");
        }
        return $text;
    }

    /** Ends the request. */
    private static function refuse(int $status, string $message): void
    {
        header('Content-Type: text/plain', response_code: $status);
        Output::replace("$message\n");
        exit;
    }
}
