<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Log\LoggerInterface;

/** A PSR-3 logger that writes lines like Monolog's to the call's log. */
final class Logger implements LoggerInterface
{
    public function log(mixed $level, mixed $message, mixed $context = []): void
    {
        $details = $context ? ' ' . json_encode($context, JSON_PARTIAL_OUTPUT_ON_ERROR | JSON_UNESCAPED_UNICODE) : '';
        fwrite(STDERR, sprintf("[%s] Function.%s: %s%s\n", date('c'), strtoupper("$level"), $message, $details));
    }

    public function emergency(mixed $message, mixed $context = []): void
    {
        $this->log('emergency', $message, $context);
    }

    public function alert(mixed $message, mixed $context = []): void
    {
        $this->log('alert', $message, $context);
    }

    public function critical(mixed $message, mixed $context = []): void
    {
        $this->log('critical', $message, $context);
    }

    public function error(mixed $message, mixed $context = []): void
    {
        $this->log('error', $message, $context);
    }

    public function warning(mixed $message, mixed $context = []): void
    {
        $this->log('warning', $message, $context);
    }

    public function notice(mixed $message, mixed $context = []): void
    {
        $this->log('notice', $message, $context);
    }

    public function info(mixed $message, mixed $context = []): void
    {
        $this->log('info', $message, $context);
    }

    public function debug(mixed $message, mixed $context = []): void
    {
        $this->log('debug', $message, $context);
    }
}
