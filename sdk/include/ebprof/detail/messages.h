/*
 * What <ebprof/capture.h> and the `ebprof` program say to each other. Built programs keep it for
 * ever, so it may only grow. A program runs
 *
 *	ebprof driven PID LOGDIR SERVER [OPTION...]
 *
 * with a socket as its standard input, output and error. That process exits at once, and leaves
 * behind one that is not the program's child. This sends a NUL, and then messages: a kind, text
 * and a NUL. Kinds that are not known are skipped. Any byte in reply, or the end, means stop.
 */
#ifndef EBPROF_DETAIL_MESSAGES_H
#define EBPROF_DETAIL_MESSAGES_H

#define EBPROF_DRIVEN_COMMAND "driven"

enum ebprof_message {
	EBPROF_MESSAGE_RECORDING = 'R', /* the folder */
	EBPROF_MESSAGE_WARNING = 'W',
	EBPROF_MESSAGE_ADOPTED = 'A', /* its pid: the program is an init, and has to wait for it */
	EBPROF_MESSAGE_ERROR = 'E',   /* this or the next is the last */
	EBPROF_MESSAGE_DONE = 'D'
};

#endif
