<?php

declare(strict_types=1);

namespace FissionConsole;

/**
 * PHP prints a file's byte order mark, and then refuses its `namespace` or `declare`. This is the
 * stream filter that takes the mark off a file as it is included.
 */
final class Bom extends \php_user_filter
{
    public const MARK = "\u{FEFF}";

    private bool $atStart = true;

    public static function strip(string $text): string
    {
        return str_starts_with($text, self::MARK) ? substr($text, strlen(self::MARK)) : $text;
    }

    /** What to `require` in place of `$file`. */
    public static function includePath(string $file): string
    {
        if (file_get_contents($file, length: strlen(self::MARK)) !== self::MARK) {
            return $file;
        }
        self::register();
        return "php://filter/read=strip-bom/resource=$file";
    }

    /** Makes that path work in another request. */
    public static function register(): void
    {
        stream_filter_register('strip-bom', self::class);
    }

    /** @SuppressWarnings(PHPMD.UnusedFormalParameter) */
    public function filter(mixed $in, mixed $out, mixed &$consumed, bool $closing): int
    {
        while ($bucket = stream_bucket_make_writeable($in)) {
            $consumed += $bucket->datalen;
            $bucket->data = $this->atStart ? self::strip($bucket->data) : $bucket->data;
            $this->atStart = false;
            stream_bucket_append($out, $bucket);
        }
        return PSFS_PASS_ON;
    }
}
